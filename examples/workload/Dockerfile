# The context is a folder that holds the static binary: see README.md.
FROM scratch
COPY workload /workload
USER 65532:65532
ENTRYPOINT ["/workload"]
