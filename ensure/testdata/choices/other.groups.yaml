metadata:
  slots:
    labels:
      empty: {labels: {}}
      one: {labels: {tier: web}}
      two: {labels: {tier: db, team: ""}}
    annotations:
      one: {annotations: {note: a}}
      two: {annotations: {note: b, example.com/link: c}}

volumeClaim:
  base: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  slots:
    size:
      respelled: {resources: {requests: {storage: 1024Mi}}}
      larger: {resources: {requests: {storage: 2Gi}}}
    class:
      none: {storageClassName: ""}
      fast: {storageClassName: fast}
    mode:
      Filesystem: {volumeMode: Filesystem}
      Block: {volumeMode: Block}
    volume:
      named: {volumeName: x}
    source:
      clone: {dataSource: {kind: PersistentVolumeClaim, name: x}}
      reference: {dataSourceRef: {kind: PersistentVolumeClaim, name: x}}

quota:
  slots:
    pods:
      empty: {hard: {}}
      none: {hard: {pods: "0"}}
      ten: {hard: {pods: "10"}}
    cpu:
      requests: {hard: {requests.cpu: 4000m}}
      limits: {hard: {limits.cpu: "8"}}
    scope:
      scopes: {scopes: [NotTerminating]}
      selector: {scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: Exists}]}}

limitRange:
  base: {limits: []}
  slots:
    containers:
      max: {limits: [{type: Container, max: {cpu: 2000m}}]}
      min: {limits: [{type: Container, min: {cpu: 100m}}]}
      default: {limits: [{type: Container, max: {cpu: "4"}, default: {cpu: "1"}}]}
    claims:
      max: {limits: [{type: PersistentVolumeClaim, max: {storage: 10Gi}}]}

gadget:
  slots:
    size:
      zero: {size: 0}
      large: {size: 9007199254740993, ratio: 0.5}
    mode:
      blank: {mode: ""}
      fancy: {mode: fancy}
    tags:
      empty: {tags: []}
      two: {tags: [a, b]}
      others: {tags: [c, b, a]}
    parts:
      empty: {parts: []}
      two: {parts: [{name: a, weight: 1}, {name: b}]}
      reversed: {parts: [{name: b, weight: 2}, {name: a}]}
    settings:
      empty: {settings: {}}
      hollow: {settings: {only: {}}}
      one: {settings: {only: {value: x}}}
      other: {settings: {other: {value: z}}}
    groups:
      empty: {groups: {}}
      hollow: {groups: {only: []}}
      one: {groups: {only: [a]}}
    free:
      empty: {free: {}}
      hollow: {free: {nested: {}, list: []}}
      nested: {free: {nested: {only: 0}, list: [{a: 1}]}}
      scalars: {free: {nested: text, list: false}}
