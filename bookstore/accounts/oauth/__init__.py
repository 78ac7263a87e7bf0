"""OAuth for customers' own apps, on django-oauth-toolkit."""
