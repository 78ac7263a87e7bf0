"""Settings, a module per subject. All come from the environment; see docs/configuration.md."""

# ruff: noqa: F403
from .accounts import *
from .agent import *
from .base import *
from .connectors import *
from .environment import *
from .mail import *
from .operations import *
from .services import *
from .shop import *
from .widget import *
