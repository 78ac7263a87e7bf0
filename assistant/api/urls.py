from django.urls import path

from assistant.api import cards, conversations, ratings, reviews

app_name = "api"
urlpatterns = [
    path("conversations/", conversations.Conversations.as_view()),
    path("conversations/<uuid:id>/", conversations.ConversationDetail.as_view()),
    path("conversations/<uuid:id>/messages/", conversations.Messages.as_view()),
    path("conversations/<uuid:id>/hand-over/", conversations.HandOver.as_view()),
    path("conversations/<uuid:id>/hand-back/", conversations.HandBack.as_view()),
    path("turns/<uuid:id>/", conversations.TurnDetail.as_view()),
    path("turns/<uuid:id>/rating/", ratings.Rating.as_view()),
    path("cards/", cards.Cards.as_view()),
    path("cards/<uuid:id>/confirm/", cards.Confirm.as_view()),
    path("cards/<uuid:id>/dismiss/", cards.Dismiss.as_view()),
    path("cards/<uuid:id>/renew/", cards.Renew.as_view()),
    path("reviews/", reviews.Reviews.as_view()),
    path("reviews/<int:id>/withdraw/", reviews.Withdraw.as_view()),
]
