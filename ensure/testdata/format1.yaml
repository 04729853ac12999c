# What a release wrote in format 1. Clusters hold such objects, so never change this file: add one for a new format.
contributor:
  imagePullSecrets:
  - name: own
  - name: registry
  metadata:
    annotations:
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: '{"format":1,"manager":"backup-operator","owner":{"kind":"Secret","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"team-b","mode":"Contributor","namespace":"team-b","name":"theirs"}'
      record.rbackit/e86041f8ca0806de3fc1d9b45d944b06: '{"format":1,"namespace":"team-b","name":"theirs","secrets":["git"],"imagePullSecrets":["registry"]}'
    labels:
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: a36cd1ed3e5dc34564a41bb2b8a86c87
      rbackit/owned: "true"
    name: theirs
    namespace: team-b
  secrets:
  - name: git
direct:
  metadata:
    annotations:
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: '{"format":1,"manager":"backup-operator","owner":{"kind":"Secret","namespace":"team-a","name":"nightly","uid":"6f1c"},"mode":"Exclusive","namespace":"team-a","name":"backup"}'
    labels:
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: 6e340b9cffb37a989ca544e6bb780a2c
      rbackit/owned: "true"
    name: backup
    namespace: team-a
    ownerReferences:
    - apiVersion: v1
      controller: true
      kind: Secret
      name: nightly
      uid: 6f1c
  rules: null
exclusive:
  metadata:
    annotations:
      example.com/note: x
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: '{"format":1,"manager":"backup-operator","owner":{"kind":"Secret","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Exclusive","namespace":"team-b","name":"backup"}'
      record.rbackit/e86041f8ca0806de3fc1d9b45d944b06: '{"format":1,"namespace":"team-b","name":"backup","labels":["app"],"annotations":["example.com/note"],"subjects":["sa:team-b/backup","user:alice","group:ops/oncall"]}'
    labels:
      app: backup
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: backup
    namespace: team-b
  roleRef:
    apiGroup: ""
    kind: ClusterRole
    name: view
  subjects:
  - kind: ServiceAccount
    name: backup
  - kind: User
    name: alice
  - kind: Group
    name: ops/oncall
owner:
  metadata:
    finalizers:
    - rbackit/23107def7272557d12cdb5046d0b9638
    name: nightly
    namespace: team-a
    uid: 6f1c
ownerless:
  data:
    schedule: daily
  metadata:
    annotations:
      record.rbackit/9e3163fea652a52ac7b14bc5534a5495: '{"format":1,"namespace":"team-a","name":"backup","data":["schedule"]}'
    name: backup
    namespace: team-a
shared:
  metadata:
    annotations:
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: '{"format":1,"manager":"backup-operator","owner":{"kind":"Secret","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Shared","name":"backup"}'
    labels:
      owner.rbackit/e86041f8ca0806de3fc1d9b45d944b06: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: backup
  rules: null
