subscriptions:
  - notifier: whale-watch
    filters: [{name: title, type: string, operator: eq, value: moby-dick}]
  - notifier: victorians
    filters: [{name: release date, type: date, operator: gt, value: 20-06-1837}]
  - notifier: collectors
    filters:
      - {name: publisher, type: string, operator: eq, value: Thomas Egerton}
      - {name: list price, type: int, operator: ge, value: 10}
