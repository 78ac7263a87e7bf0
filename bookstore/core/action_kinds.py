"""The codes of the actions, with the traits that database constraints depend on.

Each layer defines its part of an action in a class with a `code`, which `load_registry` finds.
"""

from functools import cache
from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from typing import Any

from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _


class ActionKind(TextChoices):
    CANCELLATION = "cancellation", _("cancellation")
    ITEM_CANCELLATION = "item_cancellation", _("cancellation of some books")
    RETURN = "return", _("return")
    PROBLEM = "problem", _("problem report")
    ADDRESS = "address", _("address change")
    WITHDRAWAL = "withdrawal", _("withdrawal of a request")
    HAND_OVER = "hand_over", _("hand-over")

    @property
    def template(self) -> str:
        return f"actions/{self}.html"


ORDER_KINDS = [kind for kind in ActionKind if kind != ActionKind.HAND_OVER]
ORDER_KIND_CHOICES = [(kind.value, kind.label) for kind in ORDER_KINDS]
REVIEWED_KINDS = [kind for kind in ORDER_KINDS if kind != ActionKind.WITHDRAWAL]
# An open review of these kinds holds the order's shipment.
HOLDING_KINDS = [ActionKind.CANCELLATION, ActionKind.ADDRESS]


def get_review_kind_choices() -> list[tuple[str, Any]]:
    """A callable, so that a new kind needs no migration of the fields that use it."""
    return [(kind.value, kind.label) for kind in REVIEWED_KINDS]


@cache
def load_registry(base: type, package: str) -> dict[str, Any]:
    """An instance of each subclass of `base` in `package`, by `code`, in ActionKind's order."""
    classes = {
        vars(member)["code"]: member
        for module in iter_modules(import_module(package).__path__, f"{package}.")
        for _name, member in getmembers(import_module(module.name), isclass)
        if "code" in vars(member) and base in member.__mro__
    }
    return {kind.value: classes[kind]() for kind in ActionKind if kind in classes}
