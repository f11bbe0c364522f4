FROM python:3.12-slim-trixie
WORKDIR /app
COPY requirements.txt .
RUN python -m pip install --no-cache-dir --requirement requirements.txt
COPY agent.py .
ENV HOME=/tmp LISTEN_HOST=0.0.0.0 MEM0_TELEMETRY=false ANONYMIZED_TELEMETRY=false
USER 10002:10002
# Chroma's client may make a folder where it is started.
WORKDIR /tmp
EXPOSE 8080
CMD ["python", "/app/agent.py"]
