groups:
  - name: plantwatch
    rules:
      - alert: PlantAlarm
        expr: plantwatch_alarm_active == 1 unless plantwatch_alarm_shelved == 1
        annotations:
          summary: "{{ $labels.asset }}: {{ $labels.kind }} alarm"
      - alert: PlantNotWatched
        expr: up{job="plantwatch"} == 0 or plantwatch_online == 0
        for: 2m
