"""The first section of the dashboard: how conversations ended, their topics and ratings."""

from collections import Counter
from typing import NamedTuple

from django.utils.translation import gettext as _

from assistant.models import HelpArticle
from reviews.desk.labels import get_action_label
from reviews.monitoring import units
from reviews.monitoring.charts import Chart
from reviews.monitoring.outcomes import Ending, Reason
from reviews.monitoring.period import Period, measure_labels

MAX_TOPICS = 15


class Headline(NamedTuple):
    value: str
    label: str
    detail: str


class Overview:
    def __init__(self, period: Period) -> None:
        self.period, self.totals = period, period.totals

    def build_headlines(self) -> list[Headline]:
        def build_headline(label: str, detail: str, counts: Counter[str], key: str) -> Headline:
            values = {"count": counts[key], "total": counts.total()}
            numbers = {name: units.format_number(value) for name, value in values.items()}
            return Headline(_format_share(counts[key], counts.total()), label, detail % numbers)

        detail, endings = _("%(count)s of %(total)s conversations"), self.totals["outcomes"]
        rating_detail = _("%(count)s of %(total)s rated replies")
        return [
            *(build_headline(str(each.label), detail, endings, each.value) for each in Ending),
            build_headline(_("Rated helpful"), rating_detail, self.totals["ratings"], "up"),
        ]

    def build_charts(self) -> list[Chart]:
        endings = measure_labels("outcomes", dict(Ending.choices))
        ratings = measure_labels("ratings", {"up": _("helpful"), "down": _("not helpful")})
        return [
            self.period.build_bar_chart(_("How conversations ended"), endings),
            self.period.build_bar_chart(_("Ratings"), ratings),
        ]

    def build_hand_over_rows(self) -> list[list[str]]:
        return _build_reason_rows(self.totals["hand_overs"])

    def build_unresolved_rows(self) -> list[list[str]]:
        return _build_reason_rows(self.totals["unresolved"])

    def build_topic_rows(self) -> list[list[str]]:
        topics = self.totals["topics"].most_common(MAX_TOPICS)
        ids = [topic.removeprefix("article ") for topic, _n in topics if " " in topic]
        articles = HelpArticle.objects.filter(pk__in=ids).values_list("pk", "title")
        titles = {f"article {pk}": title for pk, title in articles}

        def get_name(topic: str) -> str:
            if topic == "search_help":
                return _("Questions with no answer")
            if topic.startswith("article "):
                return _("Help: %(title)s") % {"title": titles.get(topic, _("a deleted article"))}
            return get_action_label(topic)

        resolved = self.totals["resolved"]
        return [
            [get_name(topic), units.format_number(count), _format_share(resolved[topic], count)]
            for topic, count in topics
        ]


def _format_share(part: int, total: int) -> str:
    return units.format_value(units.get_ratio(part, total), units.format_percent)


def _build_reason_rows(counts: Counter[str]) -> list[list[str]]:
    return [
        [str(Reason(code).label), units.format_number(count), _format_share(count, counts.total())]
        for code, count in counts.most_common()
    ]
