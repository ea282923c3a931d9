"""The workers' side: plain functions that know nothing of Celery."""
