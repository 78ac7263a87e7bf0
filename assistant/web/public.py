"""The views that need no sign-in: help articles and the language switch."""

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.translation import get_language
from django.views.decorators.http import require_POST, require_safe
from django.views.i18n import set_language

from assistant.help.passages import get_passage, render_body, split_paragraphs
from assistant.models import HelpArticle
from bookstore.models import Customer


@require_safe
def list_articles(request: HttpRequest) -> HttpResponse:
    """Each article once: in the active language if it has been translated."""
    by_slug: dict[str, HelpArticle] = {}
    for article in HelpArticle.objects.filter(published=True).order_by("id"):
        if article.slug not in by_slug or article.language == get_language():
            by_slug[article.slug] = article
    articles = [(article, get_passage(article, 0)) for article in by_slug.values()]
    return render(request, "help/index.html", {"articles": articles, "tab": "help"})


@require_safe
def show_article(request: HttpRequest, language: str, slug: str) -> HttpResponse:
    if language not in dict(settings.LANGUAGES):
        raise Http404
    versions = HelpArticle.objects.filter(published=True, slug=slug)
    article = get_object_or_404(versions, language=language)
    other = versions.exclude(language=get_language()).first() or article
    context = {
        "article": article,
        "paragraphs": split_paragraphs(render_body(article)),
        "path_after_switch": reverse("help_article", args=[other.language, slug]),
        "tab": "help",
    }
    return render(request, "help/article.html", context)


@require_POST
def switch_language(request: HttpRequest) -> HttpResponse:
    """Django's `set_language`, which sets a cookie. The choice is also stored for mail."""
    language = request.POST.get("language")
    if language not in dict(settings.LANGUAGES):
        return HttpResponse(status=400)
    Customer.objects.filter(pk=request.user.pk, erased_at=None).update(language=language)
    return set_language(request)
