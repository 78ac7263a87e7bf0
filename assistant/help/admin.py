"""Help articles in admin. The other admin pages of the assistant are in `reviews`."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext_lazy as _

from assistant.help.article_audit import audit_article_changes
from assistant.help.importing import (
    MAX_BODY_LENGTH,
    PARSERS,
    format_import_summary,
    import_articles,
)
from assistant.help.passages import find_placeholder_names, get_placeholder_values
from assistant.models import HelpArticle
from audit.admin_base import render_page
from bookstore.core.admin_pages import get_staff_actor

MAX_QUESTIONS_LENGTH = 5_000


def _format_placeholders() -> str:
    return ", ".join(f"{{{name}}}" for name in get_placeholder_values(settings.LANGUAGE_CODE))


class HelpArticleForm(forms.ModelForm[HelpArticle]):
    body = forms.CharField(label=_("Body"), max_length=MAX_BODY_LENGTH, widget=forms.Textarea)
    questions = forms.CharField(
        label=_("Questions"),
        max_length=MAX_QUESTIONS_LENGTH,
        required=False,
        widget=forms.Textarea,
        help_text=_("One a line, as customers would ask. They help the search and are not shown."),
    )

    class Meta:
        model = HelpArticle
        fields = ["title", "slug", "language", "body", "questions", "published"]
        help_texts = {"slug": _("Give an article and its translation the same slug.")}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "body" in self.fields:
            self.fields["body"].help_text = _(
                "Plain text. The chat answers with one paragraph, so let each stand alone."
                " These are filled in from the shop's settings: %(placeholders)s."
            ) % {"placeholders": _format_placeholders()}

    def clean_body(self) -> str:
        body: str = self.cleaned_data["body"]
        values = get_placeholder_values(settings.LANGUAGE_CODE)
        for name in find_placeholder_names(body):
            if name not in values:
                raise forms.ValidationError(
                    _("%(unknown)s is not a placeholder. Use one of: %(placeholders)s."),
                    params={"unknown": f"{{{name}}}", "placeholders": _format_placeholders()},
                )
        return body


class MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class UploadForm(forms.Form):
    # A FileField would validate only one file. `import_articles` validates them all.
    files = forms.Field(label=_("Files"), widget=MultipleFileInput({"accept": ",".join(PARSERS)}))  # type: ignore[assignment]
    language = forms.ChoiceField(label=_("Language"), choices=settings.LANGUAGES)


@admin.register(HelpArticle)
class HelpArticleAdmin(admin.ModelAdmin[HelpArticle]):
    form = HelpArticleForm
    list_display = ["title", "slug", "language", "published"]
    list_filter = ["language", "published"]
    search_fields = ["title", "body", "questions"]
    ordering = ["slug", "language"]
    prepopulated_fields = {"slug": ["title"]}
    show_full_result_count = False
    change_list_template = "admin/help/articles.html"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.upload_articles)
        return [path("upload/", view, name="assistant_helparticle_upload"), *super().get_urls()]

    def save_model(self, request: HttpRequest, obj: HelpArticle, form: Any, change: bool) -> None:
        with audit_article_changes(get_staff_actor(request)):
            super().save_model(request, obj, form, change)

    def delete_model(self, request: HttpRequest, obj: HelpArticle) -> None:
        self.delete_queryset(request, HelpArticle.objects.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[HelpArticle]) -> None:
        with audit_article_changes(get_staff_actor(request)):
            super().delete_queryset(request, queryset)

    def upload_articles(self, request: HttpRequest) -> HttpResponse:
        if not (self.has_add_permission(request) and self.has_change_permission(request)):
            raise PermissionDenied
        form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
        if form.is_valid():
            files = [(file.name, file) for file in form.cleaned_data["files"]]
            try:
                with audit_article_changes(get_staff_actor(request)):
                    counts = import_articles(files, form.cleaned_data["language"])
            except forms.ValidationError as error:
                form.add_error("files", [_("Nothing was imported."), *error.messages])
            else:
                messages.success(request, format_import_summary(counts))
                return redirect("admin:assistant_helparticle_changelist")
        status, title = 400 if form.errors else 200, _("Import help articles")
        return render_page(
            request, self.model, "help/upload", status=status, form=form, title=title
        )

    def view_on_site(self, article: HelpArticle) -> str | None:
        if not article.published:
            return None
        return reverse("help_article", args=[article.language, article.slug])
