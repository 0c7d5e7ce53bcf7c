"""Delivers the alarm topic to a webhook, Alertmanager, PagerDuty or Slack."""
