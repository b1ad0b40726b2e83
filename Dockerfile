# The executable holds this Node. Keep its version the same as in .github/workflows/release.yml.
FROM node:26.10.0-bookworm-slim AS build
WORKDIR /build
COPY .npmrc package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run package && node scripts/smoke-test.mjs
RUN mkdir -p image/bin image/share/doc/tofucrypt \
  && mv release/*.txt image/share/doc/tofucrypt/ \
  && mv release/tofucrypt-* image/bin/tofucrypt

FROM debian:bookworm-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates git libatomic1 libstdc++6 \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --create-home --uid 10001 --user-group tofucrypt \
  && install -d -o tofucrypt -g tofucrypt /infra
COPY --from=build /build/image/ /usr/local/
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /infra
ENTRYPOINT ["tofucrypt"]
CMD ["--help"]
