"""Celery task names are strings, in the source and in beat's schedule file."""

import re

from celery.beat import PersistentScheduler

from bookstore.project.celery import app
from bookstore.runtime.environment import PROJECT_ROOT


def test_every_task_name_in_the_source_is_registered():
    app.loader.import_default_modules()
    names = {
        name
        for package in ("assistant", "bookstore", "reviews")
        for file in (PROJECT_ROOT / package).rglob("*.py")
        for name in re.findall(r'"((?:bookstore|reviews)\.[\w.]*tasks\.\w+)"', file.read_text())
    }
    assert "bookstore.accounts.tasks.send_sign_in_link" in names
    assert names <= app.tasks.keys()


def test_beat_drops_renamed_task_from_stored_schedule(tmp_path):
    path, name = str(tmp_path / "beat-schedule"), "bookstore.exchange.tasks.send_webhooks"
    scheduler = PersistentScheduler(app, schedule_filename=path)
    scheduler.add(name=name, task=name, schedule=5)
    assert name in scheduler.schedule
    scheduler.close()

    scheduler = PersistentScheduler(app, schedule_filename=path)
    assert name not in scheduler.schedule
    scheduler.close()
