# scripts/image builds the static binary that this copies, and then this image.
FROM scratch
ARG TARGETARCH
COPY target/image/${TARGETARCH}/reroll /reroll
# A fixed threshold has glibc give large buffers back at once. By default it keeps them after the first.
ENV GLIBC_TUNABLES=glibc.malloc.mmap_threshold=131072
USER 65532:65532
ENTRYPOINT ["/reroll"]
