# An agent on Mem0, its vector store, and memtap between the agent and its backends. See docs/sidecar.md.
name: memtap-example

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  agent:
    <<: *locked-down
    build: agent
    environment:
      # These two addresses are all that memtap changes.
      OPENAI_BASE_URL: http://memtap:8877/openai/v1
      CHROMA_URL: http://memtap:8877/store
      OPENAI_API_KEY_FILE: /run/secrets/openai_key
      CHAT_MODEL: ${CHAT_MODEL:-gpt-4.1-mini}
      EMBEDDING_MODEL: ${EMBEDDING_MODEL:-text-embedding-3-small}
    secrets: [openai_key]
    tmpfs: [/tmp]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      memtap: { condition: service_healthy }
      chroma: { condition: service_healthy }

  memtap:
    <<: *locked-down
    build: ../..
    environment:
      # The traffic port is open to the other services here, and is not published.
      MEMTAP_HOST: 0.0.0.0
      MEMTAP_ROUTES: openai=${MODEL_URL:-https://api.openai.com},store=http://chroma:8000
      MEMTAP_MODE: production
      MEMTAP_MAX_SIZE: 2GB
      MEMTAP_REDACT: all
      MEMTAP_REDACTION_KEY_FILE: /run/secrets/redaction_key
      MEMTAP_ENCRYPTION_KEY_FILE: /run/secrets/encryption_key
      MEMTAP_TOKEN_FILE: /run/secrets/token
    secrets: [redaction_key, encryption_key, token]
    volumes: ["recording:/data"]
    ports: ["127.0.0.1:8878:8878"]
    # Open calls get 8 seconds, and the journal is written after that.
    stop_grace_period: 30s

  chroma:
    image: chromadb/chroma:1.5.9
    restart: unless-stopped
    volumes: ["memories:/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8000"]
      interval: 5s

volumes:
  recording:
  memories:

secrets:
  openai_key: { file: secrets/openai_key }
  redaction_key: { file: secrets/redaction_key }
  encryption_key: { file: secrets/encryption_key }
  token: { file: secrets/token }
