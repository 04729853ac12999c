# What a release wrote in the optional fields of formats 1 and 2. Clusters hold such objects, so never change this file.
created:
  data:
    token: MQ==
  metadata:
    annotations:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Contributor","kind":"Secret","namespace":"team-a","name":"registry","created":true}'
      record.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"namespace":"team-a","name":"registry","data":["token"]}'
    labels:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: registry
    namespace: team-a
disposable:
  metadata:
    annotations:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Exclusive","kind":"Namespace","name":"scratch","disposable":true}'
    labels:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: scratch
  spec: {}
  status: {}
grouped:
  metadata:
    annotations:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Exclusive","group":"rbac.authorization.k8s.io","kind":"Role","namespace":"team-b","name":"reader"}'
    labels:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: reader
    namespace: team-b
  rules: null
inherited:
  data:
    nightly: "1"
  metadata:
    annotations:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Contributor","kind":"ConfigMap","namespace":"team-a","name":"schedules","inherited":true}'
      record.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"namespace":"team-a","name":"schedules","data":["nightly"]}'
    labels:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: schedules
    namespace: team-a
owner:
  metadata:
    finalizers:
    - rbackit/23107def7272557d12cdb5046d0b9638
    name: nightly
    namespace: team-a
    uid: 6f1c
released:
  data:
    key: MA==
  metadata:
    annotations:
      rbackit/retained: '{"format":2,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Exclusive","kind":"Secret","namespace":"team-a","name":"old-key","retain":true}'
    name: old-key
    namespace: team-a
unreferenced:
  metadata:
    annotations:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":1,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"mode":"Exclusive","group":"rbac.authorization.k8s.io","kind":"RoleBinding","namespace":"team-a","name":"by-hand","unreferenced":true}'
    labels:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: 6e340b9cffb37a989ca544e6bb780a2c
      rbackit/owned: "true"
    name: by-hand
    namespace: team-a
  roleRef:
    apiGroup: ""
    kind: ClusterRole
    name: view
