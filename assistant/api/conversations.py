from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet, prefetch_related_objects
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.cards import CardSerializer
from assistant.api.view import REFUSALS, CustomerView
from assistant.cards.current import refresh_cards
from assistant.models import Conversation, Message, Turn
from assistant.replies.history import load_replies
from assistant.turns.guests import save_contact_email
from assistant.turns.hand_over import hand_back, request_hand_over
from assistant.turns.health import get_queue_position
from assistant.turns.send import get_own_conversation, send_message, start_conversation
from bookstore.accounts.guests import enforce_guest_limits, get_or_create_guest_id

KEY_MAX_LENGTH = 200
RECENT_MESSAGE_COUNT = 100


class ConversationSerializer(serializers.ModelSerializer[Conversation]):
    class Meta:
        model = Conversation
        fields = ["id", "state", "created_at", "active_at"]


class SupportMessageSerializer(serializers.ModelSerializer[Message]):
    class Meta:
        model = Message
        fields = ["kind", "text", "opens_at", "created_at"]


class ConversationDetailSerializer(ConversationSerializer):
    from_support = SupportMessageSerializer(many=True, help_text="The latest, newest first.")

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "from_support"]


class NewMessageSerializer(serializers.Serializer[Any]):
    # `send_message` validates the text, for the pages too.
    text = serializers.CharField(
        allow_blank=True, help_text=f"Up to {settings.MESSAGE_MAX_LENGTH} characters."
    )


class HandOverSerializer(serializers.Serializer[Any]):
    email = serializers.EmailField(
        required=False,
        max_length=254,
        help_text="A guest's address for support's answers. Ignored for a signed-in customer.",
    )


class AcceptedSerializer(serializers.Serializer[Any]):
    turn = serializers.UUIDField()


class TurnSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    text = serializers.CharField()
    status = serializers.ChoiceField(Turn.Status.choices)
    place_in_line = serializers.IntegerField(help_text="0 unless it waits for the model.")
    reply = serializers.CharField(allow_blank=True, help_text="Plain text.")
    rating = serializers.ChoiceField(Turn.Rating.choices, allow_blank=True)
    cards = CardSerializer(many=True)
    created_at = serializers.DateTimeField()


def _serialize_turns(customer_id: int, turns: Sequence[Turn]) -> Any:
    if any(turn.finished for turn in turns):
        refresh_cards(customer_id)
    replies = load_replies(customer_id, turns)
    cards = [card for reply in replies.values() for card in reply.cards]
    prefetch_related_objects(cards, "order__lines")
    rows = [
        {
            **vars(turn),
            "place_in_line": get_queue_position(turn),
            "reply": replies[turn.id].text,
            "cards": replies[turn.id].cards,
        }
        for turn in turns
    ]
    return TurnSerializer(rows, many=True).data


class Conversations(ListModelMixin, CustomerView):
    serializer_class = ConversationSerializer
    queryset = Conversation.objects.none()

    def get_queryset(self) -> QuerySet[Conversation]:
        return Conversation.objects.filter(customer_id=self.customer_id).order_by("-active_at")

    @extend_schema(responses={200: ConversationSerializer(many=True), **REFUSALS})
    def get(self, request: Request) -> Response:
        return self.list(request)

    @extend_schema(request=None, responses={201: ConversationSerializer, **REFUSALS})
    def post(self, request: Request) -> Response:
        enforce_guest_limits(request, "chats")
        customer_id = request.user.pk or get_or_create_guest_id(request)
        return Response(ConversationSerializer(start_conversation(customer_id)).data, 201)


class ConversationDetail(CustomerView):
    @extend_schema(responses={200: ConversationDetailSerializer, **REFUSALS})
    def get(self, request: Request, id: UUID) -> Response:
        conversation = get_own_conversation(self.customer_id, id)
        recent = conversation.messages.order_by("-id")[:RECENT_MESSAGE_COUNT]
        row: Any = {**vars(conversation), "from_support": recent}
        return Response(ConversationDetailSerializer(row).data)


class Messages(CustomerView):
    serializer_class = TurnSerializer
    queryset = Turn.objects.none()

    @extend_schema(responses={200: TurnSerializer(many=True), **REFUSALS})
    def get(self, request: Request, id: UUID) -> Response:
        """The conversation's turns, newest first."""
        turns = get_own_conversation(self.customer_id, id).turns.order_by("-created_at")
        page = self.paginate_queryset(turns) or []
        return self.get_paginated_response(_serialize_turns(self.customer_id, page))

    @extend_schema(
        request=NewMessageSerializer,
        parameters=[
            OpenApiParameter(
                "Idempotency-Key", str, "header", description="A repeated key gives the same turn."
            )
        ],
        responses={202: AcceptedSerializer, **REFUSALS},
    )
    def post(self, request: Request, id: UUID) -> Response:
        conversation = get_own_conversation(self.customer_id, id)
        text = self.validate_body(NewMessageSerializer)["text"]
        key = request.headers.get("Idempotency-Key", "")
        if len(key) > KEY_MAX_LENGTH or not key.isprintable():
            raise ValidationError({"Idempotency-Key": [f"Up to {KEY_MAX_LENGTH} characters."]})
        enforce_guest_limits(request, "messages")
        turn = send_message(conversation=conversation, text=text, idempotency_key=key)
        return Response({"turn": turn.id}, 202)


class TurnDetail(CustomerView):
    @extend_schema(responses={200: TurnSerializer, **REFUSALS})
    def get(self, request: Request, id: UUID) -> Response:
        turns = list(Turn.objects.filter(id=id, customer_id=self.customer_id))
        if not turns:
            raise NotFound
        return Response(_serialize_turns(self.customer_id, turns)[0])


class HandOver(CustomerView):
    @extend_schema(request=HandOverSerializer, responses={200: ConversationSerializer, **REFUSALS})
    def post(self, request: Request, id: UUID) -> Response:
        """Ask for a person. This works whatever the limits or the model's state."""
        conversation = get_own_conversation(self.customer_id, id)
        if not request.user.is_authenticated and (
            email := self.validate_body(HandOverSerializer).get("email")
        ):
            save_contact_email(self.customer_id, email)
        request_hand_over(conversation=conversation, actor=self.actor)
        return Response(ConversationSerializer(conversation).data)


class HandBack(CustomerView):
    @extend_schema(request=None, responses={200: ConversationSerializer, **REFUSALS})
    def post(self, request: Request, id: UUID) -> Response:
        """Go back to the assistant."""
        conversation = get_own_conversation(self.customer_id, id)
        hand_back(conversation=conversation, actor=self.actor)
        return Response(ConversationSerializer(conversation).data)
