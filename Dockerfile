# scripts/image builds the static binary that this copies, and then this image.
FROM scratch
ARG TARGETARCH
COPY target/image/${TARGETARCH}/reroll /reroll
USER 65532:65532
ENTRYPOINT ["/reroll"]
