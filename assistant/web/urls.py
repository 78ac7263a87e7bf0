from django.urls import include, path

from assistant.web import cards, chat, guests, orders, public, widget, widget_sign_in
from assistant.web.health import check_health
from assistant.web.photos import show_photo
from assistant.web.ratings import post_rating

conversation_patterns = [
    path("", chat.show_chat, name="conversation"),
    path("before/<uuid:turn_id>/", chat.show_earlier_turns, name="earlier"),
    path("events/", chat.stream_chat_events, name="conversation_events"),
    path("send/", chat.post_message, name="send"),
    path("hand-over/", chat.post_hand_over, name="hand_over"),
    path("hand-back/", chat.post_hand_back, name="hand_back"),
    path("contact/", guests.post_contact_email, name="contact_email"),
    path("resume/", guests.resume_chat, name="resume_chat"),
]
card_patterns = [
    path("", cards.show_card, name="card"),
    path("events/", cards.stream_card_events, name="card_events"),
    path("confirm/", cards.post_confirm, name="confirm_card"),
    path("dismiss/", cards.post_dismiss, name="dismiss_card"),
    path("renew/", cards.post_renew, name="renew_card"),
]
widget_patterns = [
    path("", widget.start_widget, name="widget"),
    path("resume/", widget_sign_in.resume_widget, name="widget_resume"),
    path("sign-in/", widget_sign_in.RequestCodeView.as_view(), name="widget_sign_in"),
    path("code/", widget_sign_in.EnterCodeView.as_view(), name="widget_code"),
    path("link/", widget_sign_in.StorefrontLinkView.as_view(), name="widget_link"),
    path("signed-out/", widget_sign_in.end_storefront_session, name="widget_signed_out"),
]
urlpatterns = [
    path("", chat.show_home, name="home"),
    path("chat/", chat.show_history, name="history"),
    path("chat/new/", chat.create_chat, name="new_conversation"),
    path("chat/start/", guests.start_guest_chat, name="start_guest_chat"),
    path("chat/<uuid:conversation_id>/", include(conversation_patterns)),
    path("chat/ratings/<uuid:turn_id>/", post_rating, name="rate_turn"),
    path("cards/", orders.post_offer, name="offer_card"),
    path("cards/<uuid:card_id>/", include(card_patterns)),
    path("orders/", orders.show_orders, name="orders"),
    path("orders/events/", orders.stream_order_events, name="orders_events"),
    path("requests/<int:review_id>/withdraw/", orders.post_withdraw, name="withdraw"),
    path("requests/photos/<int:photo_id>/", show_photo, name="photo"),
    path("help/", public.list_articles, name="help"),
    path("help/<str:language>/<slug:slug>/", public.show_article, name="help_article"),
    path("language/", public.switch_language, name="language"),
    path("widget.js", widget.serve_script, name="widget_script"),
    path("widget/", include(widget_patterns)),
    path("demo/", widget.show_storefront, name="demo_storefront"),
    path("healthz", check_health, name="healthz"),
]
