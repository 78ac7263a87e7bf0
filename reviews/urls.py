from django.urls import path

from reviews.monitoring.metrics import serve_metrics

urlpatterns = [path("metrics", serve_metrics, name="metrics")]
