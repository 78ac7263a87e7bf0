from .cards import Card
from .conversations import Conversation, Message, SavedReply
from .help import HelpArticle
from .turns import Switch, Turn

__all__ = ["Card", "Conversation", "HelpArticle", "Message", "SavedReply", "Switch", "Turn"]
