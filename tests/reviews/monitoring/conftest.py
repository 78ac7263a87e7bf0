from datetime import timedelta

import pytest

from reviews.monitoring import summaries


@pytest.fixture
def get_dashboard(admin, client_of):
    client = client_of(admin)
    return lambda **query: client.get("/admin/reviews/day/", query).context


@pytest.fixture
def get_summarized_dashboard(get_dashboard, monkeypatch):
    monkeypatch.setattr(summaries, "MIN_IDLE_TIME", timedelta(0))

    def get_page(**query):
        summaries.summarize_conversations()
        return get_dashboard(**query)

    return get_page
