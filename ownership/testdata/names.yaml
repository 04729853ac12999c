# Objects in clusters have these names. Add rows, but never change one.
- want: team-a-nightly-5006fef9a40ba6ab03aa
  namespace: "team-a"
  name: "nightly"
  parts: []
- want: team-a-nightly-reader-5a1d55ea77df7e7ee0c5
  namespace: "team-a"
  name: "nightly"
  parts: ["reader"]
- want: team-a-nightly-reader-fc543f033557842fe486
  namespace: "team"
  name: "a-nightly"
  parts: ["reader"]
- want: nightly-reader-779ce3ebafb1cdafabcf
  namespace: ""
  name: "nightly"
  parts: ["reader"]
- want: nightly-reader-e1833b156fe42cc0dc15
  namespace: "nightly"
  name: ""
  parts: ["reader"]
- want: x-78f3ba77faa1ffc62bd2
  namespace: ""
  name: ""
  parts: []
- want: team-a-nightly-457d0fa5c76216a146a4
  namespace: "team-a"
  name: "nightly"
  parts: [""]
- want: team-a-nightly-138ffd8f0d1fe12e2844
  namespace: "team-a"
  name: "nightly"
  parts: ["", ""]
- want: team-a-nightly-a-b-c-b4cff5287572950ec79d
  namespace: "team-a"
  name: "nightly"
  parts: ["a-b", "c"]
- want: team-a-nightly-a-b-c-df2940881dcc1e0769fc
  namespace: "team-a"
  name: "nightly"
  parts: ["a", "b-c"]
- want: team-a-nightly-a-b-801457fc2c663a49aa1e
  namespace: "team-a"
  name: "nightly"
  parts: ["a\u0000b"]
- want: team-a-nightly-a-b-826d6858e1a45a6a858f
  namespace: "team-a"
  name: "nightly"
  parts: ["a", "b"]
- want: team-a-db-example-com-reader-4fa64a4688e911eaee75
  namespace: "team-a"
  name: "db.example.com"
  parts: ["Reader"]
- want: system-controller-job-a-b-449b4e372f4a14d3008b
  namespace: ""
  name: "system:controller:job"
  parts: ["--a__b--"]
- want: team-a-gr-e-851d9ef8b956a1d8431e
  namespace: "team-a"
  name: "Gr\u00f6\u00dfe"
  parts: ["\u65e5\u672c\u8a9e", "\u212a"]
- want: x-92a699a99489d2e1198a
  namespace: ""
  name: "\u65e5\u672c\u8a9e"
  parts: []
- want: x-1st-2nd-23aeaf4304639e506dc8
  namespace: "1st"
  name: "2nd"
  parts: []
- want: x-9999999999999999999999999999999999999999-58b6d6d27a2df0162f07
  namespace: ""
  name: "999999999999999999999999999999999999999999999999999999999999"
  parts: []
- want: team-a-nnnnnnnnnnnnnnnnnnnnnnnnnnnn-reader-41ddce36e17ef970dede
  namespace: "team-a"
  name: "nnnnnnnnnnnnnnnnnnnnnnnnnnnn"
  parts: ["reader"]
- want: team-a-nnnnnnnnnnnnnnnnnnnnnnnnnnnn-reader-7a3726e1f32ced4684eb
  namespace: "team-a"
  name: "nnnnnnnnnnnnnnnnnnnnnnnnnnnnn"
  parts: ["reader"]
- want: payments-platform-pr-nightly-backup-of-th-5cc755b12e16b9413a14
  namespace: "payments-platform-production-europe-west"
  name: "nightly-backup-of-the-customer-database"
  parts: []
- want: payments-plat-nightly-backu-metrics-reader-1c47b8a4a023a4a9c905
  namespace: "payments-platform-production-europe-west"
  name: "nightly-backup-of-the-customer-database"
  parts: ["metrics-reader"]
- want: a-nightly-backup-of-the-cus-metrics-reader-08ee29671957b013f4cf
  namespace: "a"
  name: "nightly-backup-of-the-customer-database"
  parts: ["metrics-reader"]
- want: payments-nightly-leader-election-bindings-e1ccb1ec96d13589ba4b
  namespace: "payments-platform-production-europe-west"
  name: "nightly-backup-of-the-customer-database"
  parts: ["leader-election-bindings"]
- want: payments-nightly-payments-platform-reader-8f4aebd5769d26a19ba1
  namespace: "payments-platform-production-europe-west"
  name: "nightly-backup-of-the-customer-database"
  parts: ["payments-platform-production-europe-west", "reader"]
- want: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn-8ae6ce15296b4e2dd96e
  namespace: ""
  name: "nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn"
  parts: []
- want: team-a-nightly-a-b-c-d-e-f-g-h-i-j-k-l-m-n-0de469c1cf3b65ec0c28
  namespace: "team-a"
  name: "nightly"
  parts: ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p", "q", "r", "s", "t"]
