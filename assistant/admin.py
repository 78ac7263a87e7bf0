"""Django imports this module. Each package registers its own pages."""

import assistant.help.admin  # noqa: F401
