# docker build -t hookstate .
# docker run -v hookstate:/data -p 127.0.0.1:8080:8080 --env-file github-app.env hookstate

FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/hookstate \
    && /opt/hookstate/bin/pip install --no-cache-dir \
        --constraint /source/constraints.txt "/source[postgres]"

FROM python:3.15-slim
RUN useradd --uid 10001 --home-dir /data --no-create-home --shell /usr/sbin/nologin hookstate \
    && install -d -o 10001 -m 0700 /data
COPY --from=build /opt/hookstate /opt/hookstate
ENV PATH=/opt/hookstate/bin:$PATH \
    HOOKSTATE_DATA_DIR=/data \
    HOOKSTATE_HOST=0.0.0.0 \
    HOOKSTATE_PORT=8080
# By number, so that Kubernetes can tell it is not root.
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['HOOKSTATE_PORT']), timeout=5); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["hookstate"]
CMD ["serve"]
