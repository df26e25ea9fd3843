FROM python:3.11-slim-bookworm

# PostgreSQL 15's programs: for the embedded database, and for `risiti backup` of a server of that version.
RUN mkdir /etc/postgresql-common \
    && echo "create_main_cluster = false" > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-confold postgresql-15 \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/risiti
# The lock file pins versions here. It also lists the development tools, which a constraint does not install.
RUN grep -E '^[a-z0-9]' /tmp/risiti/requirements.lock | sed 's/ \\$//' > /tmp/pins.txt \
    && pip install --no-cache-dir --constraint /tmp/pins.txt /tmp/risiti \
    && useradd --system --uid 10001 risiti \
    && install -d -o risiti -m 0700 /var/lib/risiti

USER risiti
ENV RISITI_DATA_DIR=/var/lib/risiti
VOLUME /var/lib/risiti
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["risiti"]
CMD ["serve", "--host", "0.0.0.0"]
