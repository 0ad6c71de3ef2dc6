"""What an operator watches: metrics, traces, logs and health checks."""
