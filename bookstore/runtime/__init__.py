"""Installs, starts and supervises the services. Only `demo` needs Django to be set up."""
