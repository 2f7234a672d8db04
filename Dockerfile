FROM python:3.11-slim

WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY handrail handrail
COPY adapters adapters
COPY bot bot
COPY runtime runtime
COPY storage storage
RUN pip install --no-cache-dir -c constraints.txt .[agent,cluster]

RUN useradd --create-home --uid 10001 handrail && install -d -o handrail /data /app
USER handrail
# Mount your handrail.toml and task files here.
WORKDIR /app
VOLUME /data
ENV HANDRAIL_DATABASE=/data/handrail.db
ENV HANDRAIL_HTTP__LISTEN=0.0.0.0:8080
EXPOSE 8080

HEALTHCHECK --start-period=15s CMD ["python", "-c", "import http.client, os; server = http.client.HTTPConnection('127.0.0.1', int(os.environ['HANDRAIL_HTTP__LISTEN'].rpartition(':')[2]), timeout=5); server.request('GET', '/healthz'); reply = server.getresponse(); print(reply.read().decode()); raise SystemExit(reply.status != 200)"]
CMD ["handrail", "serve"]
