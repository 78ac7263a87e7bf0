"""Charts by day, as SVG that needs no script and no inline style."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import floor, log10

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from reviews.monitoring.units import Unit, format_value

WIDTH, HEIGHT = 400, 170
LEFT, TOP, BOTTOM = 54, 8, 148
TICK_COUNT = 4


@dataclass
class Chart:
    title: str
    day_labels: Sequence[str]
    # By name, a value for each day. The index of a series selects its colour.
    series: Mapping[str, Sequence[float | None]]
    # By name, the value for the whole period.
    overall: Mapping[str, float | None]
    unit: Unit
    # Stacked bars for additive values, otherwise lines.
    is_stacked: bool

    @property
    def legend(self) -> list[tuple[int, str, str]]:
        """Empty series are omitted, without changing the colours of the others."""
        return [
            (color_index, name, format_value(self.overall[name], self.unit))
            for color_index, name in enumerate(self.series)
            if name in self._shown_series
        ]

    @cached_property
    def _shown_series(self) -> list[str]:
        empty_values = {0, None} if self.is_stacked else {None}
        return [name for name, values in self.series.items() if set(values) - empty_values]

    def _format_day(self, index: int) -> dict[str, str]:
        return {n: format_value(self.series[n][index], self.unit) for n in self._shown_series}

    def render_table_rows(self) -> SafeString:
        """The chart's data as table rows, for screen readers and keyboard users."""
        cells = '<td class="number">{}</td>' * len(self._shown_series)
        rows = ((day, *self._format_day(i).values()) for i, day in enumerate(self.day_labels))
        return format_html_join("", f'<tr><th scope="row">{{}}</th>{cells}</tr>', rows)

    def render_svg(self) -> SafeString:
        marks = self._render_bars() if self.is_stacked else self._render_lines()
        content = self._render_axes() + marks + self._render_tooltips()
        svg = '<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>'
        return format_html(svg, WIDTH, HEIGHT, self.title, content)

    @cached_property
    def _tick_step(self) -> float:
        """The smallest round number of which TICK_COUNT multiples reach the maximum value."""
        columns = [[value or 0 for value in day] for day in zip(*self.series.values(), strict=True)]
        min_step = (max(map(sum if self.is_stacked else max, columns)) or TICK_COUNT) / TICK_COUNT
        is_integral = all(float(value).is_integer() for day in columns for value in day)
        power = 10.0 ** floor(log10(max(min_step, 1) if is_integral else min_step))
        steps = (factor * power for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
        return next(s for s in steps if s >= min_step and (not is_integral or s % 1 == 0))

    @property
    def _day_width(self) -> float:
        return (WIDTH - LEFT) / len(self.day_labels)

    def _get_x(self, index: float) -> float:
        return round(LEFT + index * self._day_width, 1)

    def _get_y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / (self._tick_step * TICK_COUNT), 1)

    def _render_axes(self) -> SafeString:
        values = [self._tick_step * n for n in range(TICK_COUNT + 1)]
        grid = format_html_join(
            "",
            f'<path class="grid" d="M{LEFT} {{0}}H{WIDTH}"/>'
            f'<text x="{LEFT - 5}" y="{{0}}" dy="4" text-anchor="end">{{1}}</text>',
            ((self._get_y(value), self.unit(value)) for value in values),
        )
        last = len(self.day_labels) - 1
        ticks = [(0, 0, "start"), (last // 2, 0.5, "middle"), (last, 1, "end")]
        labels = ((self._get_x(i + shift), align, self.day_labels[i]) for i, shift, align in ticks)
        text = f'<text x="{{}}" y="{HEIGHT - 5}" text-anchor="{{}}">{{}}</text>'
        return grid + format_html_join("", text, labels)

    def _render_bars(self) -> SafeString:
        offsets, paths = [0.0] * len(self.day_labels), []
        for color_index, values in enumerate(self.series.values()):
            path = ""
            for index, value in enumerate(values):
                if value:
                    left, right = self._get_x(index + 0.12), self._get_x(index + 0.88)
                    path += f"M{left} {self._get_y(offsets[index])}H{right}"
                    offsets[index] += value
                    path += f"V{self._get_y(offsets[index])}H{left}Z"
            paths.append((color_index, path))
        return format_html_join("", '<path class="bar c{}" d="{}"/>', paths)

    def _render_lines(self) -> SafeString:
        paths = []
        for color_index, values in enumerate(self.series.values()):
            points = [
                None if value is None else f"{self._get_x(index + 0.5)} {self._get_y(value)}"
                for index, value in enumerate(values)
            ]
            # A day without data is a gap, not a zero.
            runs = [list(map(str, run)) for has_value, run in groupby(points, bool) if has_value]
            line = "".join(f"M{' '.join(run)}" for run in runs)
            paths.append((color_index, line, "".join(f"M{point}h0" for point in points if point)))
        marks = '<path class="line c{0}" d="{1}"/><path class="dots c{0}" d="{2}"/>'
        return format_html_join("", marks, paths)

    def _render_tooltips(self) -> SafeString:
        tooltips = []
        for index, day in enumerate(self.day_labels):
            lines = [f"{name}: {value}" for name, value in self._format_day(index).items()]
            tooltips.append((self._get_x(index), "\n".join([day, *lines])))
        size = f'width="{self._day_width:.1f}" height="{BOTTOM - TOP}"'
        rectangle = f'<rect class="day" x="{{}}" y="{TOP}" {size}><title>{{}}</title></rect>'
        return format_html_join("", rectangle, tooltips)
