"""The base of the forms that take a number of copies, on cards and on the desk's pages."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import forms

from bookstore.core.errors import Refusal, RefusalCode
from bookstore.core.masked_fields import MaskedCharField
from bookstore.models import OrderLine
from bookstore.orders.snapshots import LineSnapshot

NOTE_MAX_LENGTH = 1000

type Line = OrderLine | LineSnapshot
# The submitted values: `copies` (by line id), `note`, and a kind's own. The model never sees them.
CardInput = dict[str, Any]


class NoteField(MaskedCharField):
    def __init__(self, label: Any) -> None:
        widget = forms.Textarea({"rows": 3})
        super().__init__(label=label, max_length=2000, required=False, widget=widget)

    def to_python(self, value: Any) -> str:
        # A browser counts a line break as one character, and sends two.
        return (super().to_python(value) or "").replace("\r\n", "\n")


class CopiesForm(forms.Form):
    """Adds a quantity field for each (line, maximum count) pair in `books`.

    `selected` holds the initial counts, by line id.
    """

    field_prefix = "copies"

    def __init__(
        self,
        *args: Any,
        books: Iterable[tuple[Line, int]] = (),
        selected: Mapping[int, int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self.declared_names = list(self.fields)
        self.books = [(line, count, f"{self.field_prefix}_{line.id}") for line, count in books]
        for line, max_count, name in self.books:
            self.fields[name] = self.build_quantity_field(line, max_count)
            if selected:
                count = max(min(selected.get(line.id, 0), max_count), 0)
                is_checkbox = isinstance(self.fields[name], forms.BooleanField)
                self.fields[name].initial = bool(count) if is_checkbox else count

    def build_quantity_field(self, line: Line, max_count: int) -> forms.Field:
        return forms.IntegerField(label=line.title, min_value=0, max_value=max_count, initial=0)

    @property
    def rows(self) -> list[tuple[Line, int, forms.BoundField]]:
        return [(line, max_count, self[name]) for line, max_count, name in self.books]

    @property
    def other_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.declared_names]

    def get_copies(self) -> dict[int, int]:
        return {line.id: int(self.cleaned_data[name] or 0) for line, _count, name in self.books}

    def get_input(self) -> CardInput:
        if not self.is_valid():
            raise Refusal(RefusalCode.INVALID_FORM)
        return self.cleaned_data | {"copies": self.get_copies()}
