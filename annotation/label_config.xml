<View style="display:flex;flex-wrap:wrap;gap:20px;align-items:flex-start">
  <!-- The first image would otherwise show through behind the notice that warns of it. -->
  <Style>.lsf-modal-ls { background: #3a3d44 !important; }</Style>
  <View style="flex:1 1 420px;min-width:0">
    <Image name="image" value="$image" zoom="true" zoomControl="true" maxWidth="100%" maxHeight="70vh"/>
  </View>
  <View style="flex:0 0 340px">
    <Header value="$question" size="3"/>
    <Text name="definition" value="$definition"/>
    <Choices name="answer" toName="image" choice="single-radio" required="true" requiredMessage="Press 1, 2 or 3">
      <Choice value="Present" alias="present" hotkey="1"/>
      <Choice value="Absent" alias="absent" hotkey="2"/>
      <Choice value="Unsure" alias="unsure" hotkey="3"/>
    </Choices>
    <View visibleWhen="choice-selected" whenTagName="answer" whenChoiceValue="absent">
      <Header value="Why? (optional)" size="5"/>
      <Choices name="reason" toName="image" choice="single" value="$reasons"/>
      <TextArea name="note" toName="image" placeholder="A note, then Enter. No private details." rows="1" maxSubmissions="1" editable="true"/>
    </View>
    <View style="border-top:1px solid #ccc;margin-top:12px">
      <Choices name="flag" toName="image" choice="multiple">
        <Choice value="Withhold this image" alias="withhold" hotkey="0"/>
      </Choices>
    </View>
  </View>
  <!-- The last tag that uses a field sets its type in the table of tasks, which shows thumbnails for an image. -->
  <View style="display:none"><Text name="address" value="$image"/></View>
</View>
