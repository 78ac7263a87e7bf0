"""Configures the admin site. Importing each module registers its pages."""

from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from reviews.desk import accounts, inbox, mail_log, queue, saved_replies  # noqa: F401
from reviews.monitoring import dashboard, refund_trace, tools_page, verification  # noqa: F401

admin.site.index_title = _("Today")
# The navigation bar and the index link to every page, and the pages need the width.
admin.site.enable_nav_sidebar = False
# Staff have no chat page of their own.
admin.site.site_url = None
