from bookstore.core.task_queue import schedule_every
from reviews.privacy.erasure import finish_erasures
from reviews.privacy.photo_retention import delete_old_photos
from reviews.privacy.retention import delete_old_chats

schedule_every(seconds=60)(finish_erasures)
schedule_every(seconds=10 * 60)(delete_old_chats)
schedule_every(seconds=10 * 60)(delete_old_photos)
