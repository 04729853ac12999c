version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules: # each lists all that a layer may import of this module
        ensure:
          files: ["**/ensure/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/access$
            - github.com/rbackit/rbackit/internal/syncer
            - github.com/rbackit/rbackit/internal/watches
            - github.com/rbackit/rbackit/internal/digest
            - github.com/rbackit/rbackit/internal/writer$
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/plan
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/ownership
            - github.com/rbackit/rbackit/merge
            - github.com/rbackit/rbackit/retry
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        status:
          files: ["**/ensure/status/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/ensure$
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        status-importers: # it is a leaf, also for the packages that have no list of their own
          files: ["**/ensure/**", "**/access/**", "**/internal/**", "**/cmd/**", "!**/internal/testing/**", "!**/internal/benchmarks/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/rbackit/rbackit/ensure/status
              desc: it is a helper for reconcilers, and no Sync waits for readiness
        syncer:
          files: ["**/internal/syncer/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/access$
            - github.com/rbackit/rbackit/internal/apply
            - github.com/rbackit/rbackit/internal/digest
            - github.com/rbackit/rbackit/internal/inventory
            - github.com/rbackit/rbackit/internal/policy
            - github.com/rbackit/rbackit/internal/uses
            - github.com/rbackit/rbackit/internal/parallel
            - github.com/rbackit/rbackit/internal/writer$
            - github.com/rbackit/rbackit/internal/expiring
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/plan
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/record
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/ownership
            - github.com/rbackit/rbackit/retry
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        inventory:
          files: ["**/internal/inventory/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/parallel
            - github.com/rbackit/rbackit/internal/apipath
            - github.com/rbackit/rbackit/internal/writer$
            - github.com/rbackit/rbackit/internal/expiring
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/plan
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/ownership
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        policy:
          files: ["**/internal/policy/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/access$
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/plan
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/record
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/ownership
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        uses:
          files: ["**/internal/uses/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/object
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        access:
          files: ["**/access/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/rules
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        writer:
          files: ["**/internal/writer/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/writer/ownwrites
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/expiring
            - github.com/rbackit/rbackit/merge
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/plan
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/retry
            - github.com/rbackit/rbackit/internal/managed
            - github.com/rbackit/rbackit/internal/claim
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        kube:
          files: ["**/internal/kube/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/internal/apipath
            - github.com/rbackit/rbackit/internal/expiring
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        plan:
          files: ["**/internal/plan/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/record
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/ownership
            - github.com/rbackit/rbackit/merge
            - github.com/rbackit/rbackit/internal/managed
            - github.com/rbackit/rbackit/internal/tracking
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        watches:
          files: ["**/internal/watches/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/syncer
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/errs
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        digest:
          files: ["**/internal/digest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/claim
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        managed:
          files: ["**/internal/managed/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/record
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        apply:
          files: ["**/internal/apply/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/writer$
            - github.com/rbackit/rbackit/internal/expiring
            - github.com/rbackit/rbackit/internal/kube
            - github.com/rbackit/rbackit/internal/plan
            - github.com/rbackit/rbackit/internal/managed
            - github.com/rbackit/rbackit/internal/kinds
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/record
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/internal/errs
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        kinds:
          files: ["**/internal/kinds/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/fields
            - github.com/rbackit/rbackit/internal/errs
            - github.com/rbackit/rbackit/internal/object
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        fields:
          files: ["**/internal/fields/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/record
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/lookup
            - github.com/rbackit/rbackit/internal/rules
            - github.com/rbackit/rbackit/internal/tracking
            - github.com/rbackit/rbackit/merge
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        errs:
          files: ["**/internal/errs/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/retry
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        formats:
          files: ["**/ownership/**", "**/internal/claim/**", "**/internal/record/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/claim
            - github.com/rbackit/rbackit/internal/record
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/object
            - github.com/rbackit/rbackit/merge
            - github.com/rbackit/rbackit/internal/tracking
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        leaves:
          files: ["**/merge/**", "**/retry/**", "**/internal/subject/**", "**/internal/lookup/**", "**/internal/rules/**", "**/internal/object/**", "**/internal/expiring/**", "**/internal/tracking/**", "**/internal/parallel/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rbackit/rbackit/internal/subject
            - github.com/rbackit/rbackit/internal/lookup
            - github.com/rbackit/rbackit/internal/rules
            - github.com/rbackit/rbackit/internal/tracking
          deny:
            - pkg: github.com/rbackit/rbackit
              desc: imports point down the layers in CONTRIBUTING.md
        pprof: # whoever imports these gets /debug/pprof on http.DefaultServeMux
          files: ["**/ensure/**", "**/access/**", "**/ownership/**", "**/merge/**", "**/retry/**", "**/internal/**", "!**/internal/testing/**", "!**/internal/benchmarks/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: sigs.k8s.io/controller-runtime$
              desc: it imports manager, which registers pprof
            - pkg: sigs.k8s.io/controller-runtime/pkg/builder
              desc: it imports manager, which registers pprof
            - pkg: sigs.k8s.io/controller-runtime/pkg/manager
              desc: it registers pprof
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # a test may go on after a wrong error, to show more
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/rbackit/rbackit
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
