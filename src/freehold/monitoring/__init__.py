"""What an operator watches: metrics, traces, logs and checks of each whole path."""
