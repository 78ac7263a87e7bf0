from django.urls import re_path

from assistant.mcp_server.view import handle_mcp_request

urlpatterns = [re_path(r"^mcp/?$", handle_mcp_request)]
