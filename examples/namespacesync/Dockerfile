# Build the program first: see README.md.
FROM scratch
COPY namespacesync /namespacesync
USER 65532:65532
ENTRYPOINT ["/namespacesync"]
