<!-- Standard output belongs to `report`. -->
<configuration>
  <appender name="stderr" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder>
      <pattern>%d{HH:mm:ss.SSS} %level %logger{0} %msg%n</pattern>
    </encoder>
  </appender>
  <!-- Says when partitions are assigned. -->
  <logger name="org.springframework.cloud.stream.binder.kafka" level="INFO"/>
  <root level="WARN">
    <appender-ref ref="stderr"/>
  </root>
</configuration>
