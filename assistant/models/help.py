from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _


class HelpArticle(models.Model):
    slug = models.SlugField(_("slug"))
    language = models.CharField(_("language"), max_length=2, choices=settings.LANGUAGES)
    title = models.CharField(_("title"), max_length=200)
    body = models.TextField(_("body"))
    questions = models.TextField(_("questions"), blank=True)
    published = models.BooleanField(_("published"), default=True)

    class Meta:
        verbose_name = _("help article")
        verbose_name_plural = _("help articles")
        constraints = [models.UniqueConstraint(name="one_article", fields=["slug", "language"])]

    def __str__(self) -> str:
        return self.title
