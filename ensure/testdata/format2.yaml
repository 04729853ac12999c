# What a release wrote in format 2, which is for Retain alone. Clusters hold such objects, so never change this file.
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
      rbackit/retained: "true"
    name: old-key
    namespace: team-a
retained:
  data:
    key: MQ==
  metadata:
    annotations:
      owner.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":2,"manager":"backup-operator","owner":{"kind":"ConfigMap","namespace":"team-a","name":"nightly","uid":"6f1c"},"scope":"(default)","mode":"Exclusive","namespace":"team-a","name":"key","retain":true}'
      record.rbackit/22f10278cce28f07e608875b6a12869a: '{"format":2,"namespace":"team-a","name":"key","labels":["app"],"data":["key"]}'
    labels:
      app: backup
      owner.rbackit/22f10278cce28f07e608875b6a12869a: 33a53011be8c5c844de83d1cd20489d0
      rbackit/owned: "true"
    name: key
    namespace: team-a
