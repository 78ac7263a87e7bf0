from django.test import Client

from assistant.models import Conversation


def create_guest_chat(address="192.0.2.1"):
    """Return a guest's test client and its empty conversation."""
    client = Client(REMOTE_ADDR=address)
    client.get("/")
    response = client.post("/api/v1/conversations/")
    return client, Conversation.objects.get(id=response.json()["id"])
