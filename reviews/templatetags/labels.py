from django import forms, template

from reviews.desk import labels

register = template.Library()
register.filter("action_label", labels.get_action_label)
register.filter("result_label", labels.get_result_label)
register.filter("reason_label", labels.get_reason_label)


@register.filter
def label_action_choices(field: forms.BoundField) -> forms.BoundField:
    """Name the choices of the audit trail's tool filter, whose app cannot import the labels."""
    if field.name == "tool" and isinstance(field.field, forms.ChoiceField):
        any_choice, *choices = field.field.widget.choices
        named = [(code, labels.get_action_label(code)) for code, _name in choices]
        field.field.widget.choices = [any_choice, *sorted(named, key=lambda choice: choice[1])]
    return field
