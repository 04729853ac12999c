service:
  slots:
    type:
      ClusterIP: {type: ClusterIP}
      headless: {clusterIP: None}
      NodePort: {type: NodePort}
      localNodePort: {type: NodePort, externalTrafficPolicy: Local}
      LoadBalancer: {type: LoadBalancer}
      localBalancer: {type: LoadBalancer, externalTrafficPolicy: Local}
      sourceRanges: {type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24]}
      noNodePorts: {type: LoadBalancer, allocateLoadBalancerNodePorts: false}
      class: {type: LoadBalancer, loadBalancerClass: example.com/internal}
      externalIPs: {externalIPs: [192.0.2.1]}
      ExternalName: {type: ExternalName, externalName: db.example.com}
    selector:
      one: {selector: {app: x}}
      two: {selector: {app: z, part: a}}
    ports:
      plain: {ports: [{port: 80}]}
      named: {ports: [{name: web, port: 80, targetPort: http}]}
      moved: {ports: [{name: web, port: 8080}]}
      target: {ports: [{name: web, port: 80, targetPort: 8080, appProtocol: http}]}
      three: {ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}, {name: web, port: 80}]}
    families:
      SingleStack: {ipFamilyPolicy: SingleStack}
      PreferDualStack: {ipFamilyPolicy: PreferDualStack}
      IPv4: {ipFamilies: [IPv4]}
    affinity:
      None: {sessionAffinity: None}
      ClientIP: {sessionAffinity: ClientIP}
      timeout: {sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}}
    internalTraffic:
      Local: {internalTrafficPolicy: Local}
    notReady:
      published: {publishNotReadyAddresses: true}
  never:
    - {type: [ExternalName], families: [SingleStack, PreferDualStack, IPv4]}
    - ports: [unset]
      type: [unset, ClusterIP, NodePort, localNodePort, LoadBalancer, localBalancer, sourceRanges, noNodePorts, class, externalIPs]

networkPolicy:
  base: {podSelector: {}}
  slots:
    pods:
      labels: {podSelector: {matchLabels: {app: x}}}
    policyTypes:
      empty: {policyTypes: []}
      Ingress: {policyTypes: [Ingress]}
      Egress: {policyTypes: [Egress]}
      both: {policyTypes: [Ingress, Egress]}
    ingress:
      empty: {ingress: []}
      all: {ingress: [{}]}
      some: {ingress: [{ports: [{port: 80}], from: [{podSelector: {matchLabels: {app: z}}}]}]}
    egress:
      empty: {egress: []}
      all: {egress: [{}]}
      some: {egress: [{ports: [{port: 53, protocol: UDP}], to: [{ipBlock: {cidr: 192.0.2.0/24}}]}]}

ingress:
  slots:
    class:
      public: {ingressClassName: public}
    backend:
      number: {defaultBackend: {service: {name: x, port: {number: 80}}}}
      name: {defaultBackend: {service: {name: x, port: {name: web}}}}
      resource: {defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: x}}}
    rules:
      host: {rules: [{host: a.example.com}]}
      prefix: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: x, port: {number: 80}}}}]}}]}
      exact: {rules: [{host: a.example.com, http: {paths: [{path: /a, pathType: Exact, backend: {service: {name: x, port: {name: web}}}}]}}]}
    tls:
      one: {tls: [{hosts: [a.example.com], secretName: x}]}
  never:
    - {backend: [unset], rules: [unset]}
