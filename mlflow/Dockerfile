# docker build -t vbd-mlflow mlflow
FROM python:3.11-slim

RUN pip install --no-cache-dir 'mlflow[auth]==3.19.0' boto3==1.44.23 psycopg2-binary==2.9.13 \
    && useradd --create-home --uid 1000 mlflow
COPY serve.sh /usr/local/bin/serve.sh
USER 1000
WORKDIR /home/mlflow
EXPOSE 5000
ENTRYPOINT ["sh", "/usr/local/bin/serve.sh", "--host", "0.0.0.0", "--port", "5000", "--workers", "2"]
