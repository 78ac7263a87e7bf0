from bookstore.core.task_queue import schedule_every
from reviews.monitoring.days import aggregate_days
from reviews.monitoring.heartbeat import HEARTBEAT_INTERVAL, record_heartbeat
from reviews.monitoring.summaries import summarize_conversations

schedule_every(seconds=15)(aggregate_days)
schedule_every(seconds=15)(summarize_conversations)
schedule_every(seconds=HEARTBEAT_INTERVAL)(record_heartbeat)
