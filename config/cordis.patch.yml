# The row that `evolving-memory setup` adds to cordis.patch.yml in DSH's home. `config` is optional: it takes the settings
# of config.toml, and wins over that file. The few that belong only there are refused by name.
- insert:
    - id: evolving-memory
      name: ./plugins/evolving-memory/index.mjs
      config:
        enabled: true
        autoRecall: true
        recallLimit: 6
        autoCapture: true
        captureMinChars: 12
        captureMaxChars: 4000
        captureExpiresDays: 180
        tools: true
