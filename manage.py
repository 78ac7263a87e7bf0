#!/usr/bin/env python3
"""Django's command line. Once installed, the same thing is called `bookstore`."""

from pathlib import Path

from bookstore.runtime.cli import main

if __name__ == "__main__":
    main(env_file=Path(__file__).with_name(".env"))
