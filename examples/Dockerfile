# Serves one model folder, without PyTorch. This file has not been built or tested.
#
#   docker build -f examples/Dockerfile --build-arg MODEL=small -t my-model .
#   docker run -p 8000:8000 -e ALBERTI_API_KEY my-model
#
# Run it in Alberti's source folder, with the model folder inside that. Set ALBERTI_API_KEY first,
# or else anyone who can reach the port may use the model.

# The full image has the C compiler that the native engine needs.
FROM python:3.12 AS build
WORKDIR /source
COPY pyproject.toml setup.py README.md LICENSE ./
COPY src src
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir '.[serve]'

FROM python:3.12-slim
ARG MODEL=small
COPY --from=build /venv /venv
COPY --chown=65534 ${MODEL} /model
ENV ALBERTI_MODEL=/model ALBERTI_HOST=0.0.0.0
USER 65534
EXPOSE 8000
CMD ["/venv/bin/alberti", "serve"]
