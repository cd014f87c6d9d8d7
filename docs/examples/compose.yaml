# nerdctl compose up -d. Any image with BusyBox will do.
services:
  db:
    image: ${IMAGE:-busybox}
    command: sh -c 'echo db starts; trap exit TERM; sleep 2; echo ok >/tmp/index.html; httpd -f -h /tmp & wait'
    ports: ["8080:80"]
    restart: unless-stopped
    healthcheck:
      test: wget -qO- 127.0.0.1
      interval: 1s
      retries: 2
      start_period: 30s
    labels:
      restartd/unhealthy: restart # Restart it when the check fails.

  app:
    image: ${IMAGE:-busybox}
    command: sh -c 'trap exit TERM; wget -qO- db && echo db is ready || echo db is not ready; sleep 86400 & wait'
    restart: unless-stopped
    labels:
      restartd/after: db # At boot and after a crash, wait until db is healthy.
      restartd/max-delay: 5m
      restartd/no-restart-codes: "78" # A bad config will not get better.

  report:
    image: ${IMAGE:-busybox}
    command: sh -c 'trap exit TERM; sleep 1; echo report made'
    restart: always
    labels:
      restartd/clean-exit-delay: 5s # It ends on purpose, so no backoff.
