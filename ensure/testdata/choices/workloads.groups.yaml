deployment:
  base: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}}}
  slots:
    replicas: &replicas
      zero: {replicas: 0}
      three: {replicas: 3}
    strategy:
      empty: {strategy: {}}
      Recreate: {strategy: {type: Recreate}}
      RollingUpdate: {strategy: {type: RollingUpdate}}
      noSurge: {strategy: {rollingUpdate: {maxSurge: 0}}}
      noneUnavailable: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}}
    selector: &selector
      narrower: {selector: {matchLabels: {part: a}}, template: {metadata: {labels: {part: a}}}}
    pace:
      paused: {paused: true, revisionHistoryLimit: 0}
      quick: {progressDeadlineSeconds: 60}
      slow: {minReadySeconds: 120}

statefulSet:
  base: {serviceName: x, selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}}}
  slots:
    replicas: *replicas
    strategy:
      OnDelete: {updateStrategy: {type: OnDelete}}
      RollingUpdate: {updateStrategy: {type: RollingUpdate}}
      empty: {updateStrategy: {type: RollingUpdate, rollingUpdate: {}}}
      partition: {updateStrategy: {rollingUpdate: {partition: 2}}}
    management:
      Parallel: {podManagementPolicy: Parallel}
    claims:
      small: {volumeClaimTemplates: [{metadata: {name: state}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]}
      large: {volumeClaimTemplates: [{metadata: {name: state}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]}
    retention:
      whenScaled: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}
      whenDeleted: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}
    ordinals:
      fromOne: {ordinals: {start: 1}}

daemonSet:
  base: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}}}
  slots:
    strategy:
      OnDelete: {updateStrategy: {type: OnDelete}}
      RollingUpdate: {updateStrategy: {type: RollingUpdate}}
      unavailable: {updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}}
      surge: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}
    selector: *selector
    pace:
      slow: {minReadySeconds: 120, revisionHistoryLimit: 2}

job:
  base: {template: {spec: {restartPolicy: Never}}}
  slots:
    completions:
      one: {completions: 1}
      three: {completions: 3}
      indexed: {completions: 3, completionMode: Indexed}
    parallelism:
      one: {parallelism: 1}
      three: {parallelism: 3}
    failures:
      none: {backoffLimit: 0}
      restart: {template: {spec: {restartPolicy: OnFailure}}}
      policy: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]}}
    suspendJob:
      suspended: {suspend: true}
      running: {suspend: false}
    deadline:
      hour: {activeDeadlineSeconds: 3600}

cronJob:
  base: {schedule: "0 3 * * *"}
  slots:
    schedule:
      hourly: {schedule: "@hourly"}
      zoned: {timeZone: Etc/UTC}
    concurrency:
      Forbid: {concurrencyPolicy: Forbid, startingDeadlineSeconds: 60}
    suspend:
      suspended: {suspend: true}
      running: {suspend: false}
    history:
      none: {successfulJobsHistoryLimit: 0, failedJobsHistoryLimit: 0}
    jobLabels:
      one: {jobTemplate: {metadata: {labels: {run: nightly}}}}

autoscaler:
  base: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}, maxReplicas: 5}
  slots:
    target:
      statefulSet: {scaleTargetRef: {kind: StatefulSet}}
    range:
      atLeastTwo: {minReplicas: 2}
      wide: {maxReplicas: 20}
      high: {minReplicas: 8, maxReplicas: 10}
    metrics:
      empty: {metrics: []}
      cpu: {metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}
      memory: {metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}]}
      external: {metrics: [{type: External, external: {metric: {name: queue}, target: {type: Value, value: "10"}}}]}
    scaleUp:
      empty: {behavior: {}}
      window: {behavior: {scaleUp: {stabilizationWindowSeconds: 60}}}
      policy: {behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}}
    scaleDown:
      disabled: {behavior: {scaleDown: {selectPolicy: Disabled}}}
      window: {behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}

disruptionBudget:
  slots:
    budget:
      minAvailable: {minAvailable: 1}
      half: {minAvailable: 50%}
      maxUnavailable: {maxUnavailable: 0}
    selector:
      all: {selector: {}}
      labels: {selector: {matchLabels: {app: x}}}
      expressions: {selector: {matchExpressions: [{key: app, operator: Exists}]}}
    unhealthy:
      AlwaysAllow: {unhealthyPodEvictionPolicy: AlwaysAllow}
