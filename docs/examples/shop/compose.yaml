# A stack as it was written for Docker Compose, with no word of restartd.
services:
  db:
    image: ${REDIS_IMAGE:-redis}
    command: redis-server --dir /data --appendonly yes --appendfsync always --protected-mode no
    volumes: ["data:/data"]
    healthcheck:
      test: ["CMD", "redis-cli", "-e", "ping"]
      interval: 1s
      start_period: 1m
    deploy:
      restart_policy:
        condition: on-failure
        delay: 1s
        max_attempts: 5
        window: 30s

  migrate:
    image: ${REDIS_IMAGE:-redis}
    command: redis-cli -e -h db incr schema
    depends_on:
      db: {condition: service_healthy}

  app:
    image: ${APP_IMAGE:-shop-app} # It has no shell.
    build: app
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "/app", "health"]
      interval: 1s
      start_period: 1m
    depends_on:
      db: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}

  proxy:
    image: ${NGINX_IMAGE:-nginx}
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["8080:80"]
    restart: unless-stopped
    depends_on:
      app: {condition: service_healthy}

volumes:
  data:
